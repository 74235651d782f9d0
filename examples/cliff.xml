<?xml version="1.0" encoding="UTF-8"?>
<!-- A ledge over lava. The straight way to the emerald block is cut, so the agent must go round.
     The shortest walk takes 9 moves and scores 91. -->
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About>
    <Summary>Cliff walk</Summary>
  </About>
  <ServerSection>
    <ServerHandlers>
      <FlatWorldGenerator generatorString="3;7,3*1;1;"/>
      <DrawingDecorator>
        <DrawCuboid x1="-2" y1="3" z1="-2" x2="4" y2="3" z2="7" type="lava"/>
        <DrawCuboid x1="0" y1="3" z1="0" x2="2" y2="3" z2="5" type="stone"/>
        <DrawCuboid x1="0" y1="3" z1="2" x2="1" y2="3" z2="3" type="lava"/>
        <DrawBlock x="0" y="3" z="5" type="emerald_block"/>
      </DrawingDecorator>
      <ServerQuitFromTimeUp timeLimitMs="60000"/>
      <ServerQuitWhenAnyAgentFinishes/>
    </ServerHandlers>
  </ServerSection>
  <AgentSection mode="Survival">
    <Name>walker</Name>
    <AgentStart>
      <Placement x="0.5" y="4" z="0.5" yaw="0" pitch="30"/>
    </AgentStart>
    <AgentHandlers>
      <DiscreteMovementCommands/>
      <RewardForSendingCommand reward="-1"/>
      <RewardForTouchingBlockType>
        <Block type="lava" reward="-100" behaviour="onceOnly"/>
      </RewardForTouchingBlockType>
      <RewardForMissionEnd>
        <Reward description="goal" reward="100"/>
      </RewardForMissionEnd>
      <AgentQuitFromTouchingBlockType>
        <Block type="lava" description="lava"/>
        <Block type="emerald_block" description="goal"/>
      </AgentQuitFromTouchingBlockType>
    </AgentHandlers>
  </AgentSection>
</Mission>
